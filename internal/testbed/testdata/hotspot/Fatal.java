import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

/** Dies as a line of its input says: "allocate", or "call ADDRESS" in hexadecimal. Usage: Fatal LIBRARY */
public class Fatal {
    static native void call(long function);

    public static void main(String[] args) {
        System.load(args[0]);
        Scanner input = new Scanner(System.in);
        System.out.println("ready");
        if (input.next().equals("call")) {
            call(input.nextLong(16));
        }
        List<byte[]> all = new ArrayList<>();
        while (true) {
            all.add(new byte[1 << 20]);
        }
    }
}
