import java.io.File;
import javax.tools.ToolProvider;

/** A busy real program. Usage: java Compile SOURCE; javac compiles it over and over. */
public class Compile {
    public static void main(String[] args) {
        String out = new File(".").getAbsolutePath();
        for (int round = 0; ; round++) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, "-d", out, args[0]) != 0) {
                System.exit(1);
            }
            if (round == 0) {
                System.out.println("ready");
            }
        }
    }
}
