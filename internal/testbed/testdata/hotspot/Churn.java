import java.io.DataInputStream;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A JVM in which nothing lasts: classes are loaded and unloaded, threads start and end,
 * the collector runs, and locks change hands without ever deadlocking.
 *
 * The thread "loader" runs copies of Plug0, renamed to Plug1 and Plug2 in turn. Copy N is
 * only ever called from viaN, and all copies have the same size, so that each takes the
 * memory of the one before.
 */
public class Churn {
    public static class Plug0 implements Runnable {
        static volatile long spins;

        public void run() {
            for (int i = 0; i < 20000; i++) {
                spins++;
            }
        }
    }

    static final class Loader extends ClassLoader {
        Runnable plug(byte[] template, int n) throws ReflectiveOperationException {
            String text = new String(template, StandardCharsets.ISO_8859_1).replace("Plug0", "Plug" + n);
            byte[] code = text.getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass("Churn$Plug" + n, code, 0, code.length).getConstructor().newInstance();
        }
    }

    static void via1(Runnable plug) {
        plug.run();
    }

    static void via2(Runnable plug) {
        plug.run();
    }

    static final Object[] monitors = {new StringBuilder(), new StringBuilder()};
    static final ReentrantLock[] locks = {new ReentrantLock(), new ReentrantLock()};

    static void contend(int first) {
        for (int i = first; ; i++) {
            synchronized (monitors[i & 1]) {
                Thread.yield();
            }
            locks[i & 1].lock();
            java.util.concurrent.locks.LockSupport.parkNanos(100000);
            locks[i & 1].unlock();
        }
    }

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setName("loader");
        byte[] template;
        try (InputStream in = Churn.class.getResourceAsStream("Churn$Plug0.class")) {
            template = new byte[in.available()];
            new DataInputStream(in).readFully(template);
        }
        for (int i = 0; i < 4; i++) {
            int first = i;
            new Thread(() -> contend(first), "contender-" + i).start();
        }
        for (int round = 0; ; round++) {
            for (int i = 0; i < 20; i++) {
                via1(new Loader().plug(template, 1));
            }
            System.gc();
            for (int i = 0; i < 20; i++) {
                via2(new Loader().plug(template, 2));
            }
            System.gc();
            new Thread(() -> {}, "brief").start();
            if (round == 0) {
                System.out.println("ready");
            }
        }
    }
}
