import jakarta.servlet.http.*;
import java.io.IOException;
import java.net.*;
import org.apache.catalina.startup.Tomcat;

/** A Tomcat whose requests all need one lock, whose holder reads from a database that never answers. */
public class Shop extends HttpServlet {
    static final class Cart {}

    static final Cart cart = new Cart();
    static Socket database;

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        synchronized (cart) {
            query();
        }
    }

    static void query() throws IOException {
        database.getInputStream().read();
    }

    public static void main(String[] args) throws Exception {
        database = new Socket(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]));
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxThreads", "20");
        var context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "shop", new Shop());
        context.addServletMappingDecoded("/", "shop");
        tomcat.start();
        System.out.println("ready " + tomcat.getConnector().getLocalPort());
        Thread.sleep(Long.MAX_VALUE);
    }
}
