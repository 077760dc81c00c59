import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/** Sends to itself for ever. Up to Java 11, each socket call has a native frame of 64 KB. */
public class Echo {
    public static void main(String[] args) throws Exception {
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket sender = new Socket(InetAddress.getLoopbackAddress(), server.getLocalPort());
        sender.setTcpNoDelay(true);
        OutputStream out = sender.getOutputStream();
        InputStream in = server.accept().getInputStream();
        System.out.println("ready");
        for (byte[] buffer = new byte[64]; ; ) {
            out.write(buffer);
            in.read(buffer);
        }
    }
}
