import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * Threads that rest in the less usual kinds of frame. Usage: java -Xbatch Unusual LIBRARY,
 * where LIBRARY is built from unusual.c. A line on standard input makes it crash.
 *
 *   callback     Java, then C, then Java again
 *   signalled    in a C signal handler that interrupted a Java loop
 *   osr          in code that was entered by on-stack replacement
 *   deoptimised  in compiled code that a class loaded later has made invalid
 *   holder       holds two monitors in compiled code
 *   collector    asked for a safepoint, which the signalled thread never reaches
 */
public class Unusual {
    static final String LONG_NAME = "a name that is longer than the kernel's: \u00fc\u4e16\ud83d\ude00";
    static final CountDownLatch placed = new CountDownLatch(6);
    static final Object outerLock = new StringBuilder();
    static volatile boolean warming = true;
    static volatile long spins, laps;

    static native void throughC();

    static native void prepareSignal();

    static native void signal();

    static native void crash();

    static native void awaitMain();

    static void rest() {
        do {
            LockSupport.park();
        } while (!warming);
    }

    static void fromC() {
        placed.countDown();
        rest();
    }

    static void spin() {
        while (true) {
            spins++;
        }
    }

    static void loop(long rounds) {
        // A branch that is first taken at the end would send the loop back to the interpreter.
        Thread[] woken = {Thread.currentThread(), new Thread()};
        for (long i = 0; ; i++) {
            laps = i;
            LockSupport.unpark(woken[(int) ((rounds - i) >>> 63)]);
            LockSupport.park();
        }
    }

    static class Base {
        void work() {
            rest();
        }
    }

    static class Late extends Base {
        @Override
        void work() {}
    }

    static void assumesOneClass(Base base) {
        base.work();
    }

    static synchronized void holds() {
        synchronized (outerLock) {
            rest();
        }
    }

    static Thread start(String name, Runnable body) {
        Thread thread = new Thread(body, name);
        thread.setDaemon(name.equals(LONG_NAME));
        thread.start();
        return thread;
    }

    static void settle(Thread thread) throws InterruptedException {
        while (thread.getState() != Thread.State.WAITING) {
            Thread.sleep(5);
        }
        placed.countDown();
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        Base base = new Base();
        for (int i = 0; i < 30000; i++) {
            LockSupport.unpark(Thread.currentThread());
            assumesOneClass(base);
            LockSupport.unpark(Thread.currentThread());
            holds();
        }
        warming = false;
        settle(start("deoptimised", () -> assumesOneClass(base)));
        Class.forName("Unusual$Late").getDeclaredConstructor().newInstance();
        settle(start("holder", Unusual::holds));
        settle(start("callback", Unusual::throughC));
        Thread osr = start("osr", () -> loop(200000));
        while (laps <= 200000) {
            Thread.sleep(5);
        }
        settle(osr);
        settle(start(LONG_NAME, Unusual::rest));
        placed.await();
        start("signalled", () -> {
            prepareSignal();
            spin();
        });
        while (spins < 20000000) {
            Thread.sleep(5);
        }
        signal();
        start("collector", () -> {
            awaitMain();
            System.gc();
        });
        System.out.println("ready");
        crash();
    }
}
