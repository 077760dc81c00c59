import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads whose variables are known. Usage: Vars [spin | churn]
 *
 * "platform", and from JDK 21 "virtual", rest in outer and inner. "deoptimised" rests in an interpreter
 * frame that was a compiled one. With an argument, "running" spins below outer; with churn, the collector never rests.
 */
public class Vars {
    static volatile boolean stay;
    static volatile long sink;
    static volatile Object garbage;
    static volatile int arrived;

    static void rest() {
        if (!stay) {
            return;
        }
        arrived++;
        boolean spins = Thread.currentThread().getName().equals("running");
        while (true) {
            if (spins) {
                sink++;
            } else {
                LockSupport.park();
            }
        }
    }

    static void use(Object o) {}

    static final class Point {
        int x;
    }

    long inner(long sum, String text, int unused) {
        double half = 0.5;
        long big = 1L << 40;
        String literal = "literal";
        Point point = new Point();
        point.x = (int) sum;
        rest();
        use(this);
        use(text);
        use(literal);
        return (long) (sum * half) + big + point.x;
    }

    static long outer(int i, long l, String s, double d, float f, boolean z, char c, byte b, Integer box, List<String> list,
            int[][] array, String password, Object nothing, TimeUnit unit, String lengthy, Object dropped) {
        {
            long gone = l * 3;
            sink = gone;
        }
        Object local = Double.valueOf(d);
        int twice = 2 * i;
        long result = 0;
        try {
            switch (i) {
            case -7:
            case 1000:
                result = new Vars().inner(l + 1, s, 9);
            }
        } catch (IllegalStateException e) {
            use(e);
        }
        use(s); use(box); use(list); use(array); use(password); use(nothing); use(unit); use(lengthy); use(local);
        return result + i + l + (long) d + (long) f + (z ? 1 : 0) + c + b + twice;
    }

    static final char[] LENGTHY = new String(new char[1500]).replace('\0', 'x').toCharArray();

    static void call() {
        sink = outer(-7, 1234567890123L, new String("gr\u00fc\u00df \u4e16".toCharArray()), 2.25, -1.5f, true, 'q', (byte) -3, Integer.valueOf(100000),
                new ArrayList<String>(), new int[3][], new String("hunter2"), null, TimeUnit.DAYS, new String(LENGTHY), new StringBuilder());
    }

    static void trap(int early, int late) {
        sink = early;
        if (stay) { // never taken before the method is compiled
            rest();
        }
        sink = late;
    }

    static Thread start(String name, Runnable task) {
        Thread thread = new Thread(task, name);
        thread.start();
        return thread;
    }

    static void settle(Thread thread) throws InterruptedException {
        while (thread.getState() != Thread.State.WAITING) {
            Thread.sleep(1);
        }
    }

    static void collect() {
        System.gc();
        for (int i = 0; i < 4000; i++) { // to overwrite what has been moved
            garbage = new long[100];
        }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 3000; i++) {
            call();
            trap(i, i);
        }
        stay = true;
        settle(start("platform", Vars::call));
        settle(start("deoptimised", () -> trap(5, 6)));
        try {
            Thread virtual = (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, (Runnable) Vars::call);
            virtual.setName("virtual");
            settle(virtual);
        } catch (NoSuchMethodException beforeJDK21) {
        }
        if (args.length > 0) {
            int before = arrived;
            start("running", Vars::call);
            while (arrived == before) {
                Thread.sleep(1);
            }
        }
        collect();
        System.out.println("ready");
        while (args.length > 0 && args[0].equals("churn")) {
            collect();
            Thread.sleep(5);
        }
    }
}
