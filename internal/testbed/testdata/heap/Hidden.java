import java.io.InputStream;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * Memory that only the VM's own structures lead to. Usage: java Hidden [busy] (JDK 21 and later).
 *
 * Each array has its own size in MB: 3 in a virtual thread that a collection has seen, 4 in one that none has,
 * 5 in a static field of a class that one instance keeps loaded, and 7 in a class that nothing does.
 * With "busy", a running thread has 6, and another keeps the collector moving a list of 20,000 cells.
 */
public class Hidden {
    public static class Plugin {
        public static byte[] table;
    }

    static final class Loader extends ClassLoader {
        Object make(int megabytes) throws Exception {
            try (InputStream in = Hidden.class.getResourceAsStream("Hidden$Plugin.class")) {
                byte[] code = in.readAllBytes();
                Class<?> plugin = defineClass("Hidden$Plugin", code, 0, code.length);
                plugin.getField("table").set(null, new byte[megabytes << 20]);
                return plugin.getConstructor().newInstance();
            }
        }
    }

    record Cell(Cell next, int[] data) {}

    static Object plugin;
    static Cell cells;
    static volatile Object garbage;
    static volatile boolean never;

    static void park(int megabytes) throws Exception {
        Thread thread = Thread.startVirtualThread(() -> {
            byte[] held = new byte[megabytes << 20];
            while (!never) LockSupport.park();
            garbage = held;
        });
        while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
    }

    static void spin(CountDownLatch started) {
        byte[] held = new byte[6 << 20];
        started.countDown();
        for (int i = 0; !never; i++) held[i & 1023]++;
    }

    static void churn() {
        while (!never) {
            for (int i = 0; i < 20_000; i++) garbage = new long[20];
            System.gc();
            LockSupport.parkNanos(2_000_000);
        }
    }

    static void drop() throws Exception { new Loader().make(7); }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            cells = new Cell(cells, new int[8]);
            garbage = new long[20];
        }
        plugin = new Loader().make(5);
        park(3);
        System.gc();
        park(4);
        drop();
        if (args.length > 0) {
            CountDownLatch started = new CountDownLatch(1);
            Thread.ofPlatform().daemon().name("spinner").start(() -> spin(started));
            started.await();
            Thread.ofPlatform().daemon().start(Hidden::churn);
        }
        System.out.println("ready");
        System.in.read();
    }
}
