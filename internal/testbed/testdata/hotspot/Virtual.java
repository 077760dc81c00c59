import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Virtual threads, for JDK 21 and later. Usage: java -Xbatch Virtual DEPTH.
 *
 *   running     mounted and busy; of its DEPTH calls of descend, the older are still in the heap
 *   pooled      parked, and known only to its executor
 *   cycle-a/b   unmounted, and deadlocked on two ReentrantLocks
 *   owner       parked in a synchronized block: pinned up to JDK 23, unmounted after
 *   waiter      in Object.wait on the outer of its two monitors
 *   contender   a platform thread that waits for that monitor
 */
public class Virtual {
    static final Object monitor = new StringBuilder();
    static volatile boolean spinning;
    static volatile long spins;

    static int descend(int depth, boolean stay) {
        if (depth > 1) {
            return descend(depth - 1, stay) + 1;
        }
        Thread.yield();
        return spin(stay);
    }

    static int spin(boolean stay) {
        spinning = stay;
        while (stay) {
            spins++;
        }
        return 0;
    }

    static void rest() {
        while (true) {
            LockSupport.park();
        }
    }

    static void own() {
        synchronized (monitor) {
            rest();
        }
    }

    static void await() {
        Object kept = new int[0];
        synchronized (Virtual.class) {
            synchronized (kept) {
                try {
                    Virtual.class.wait();
                } catch (InterruptedException e) {
                    throw new AssertionError(e);
                }
            }
        }
    }

    static void cross(ReentrantLock first, ReentrantLock second, CountDownLatch both) {
        first.lock();
        both.countDown();
        while (both.getCount() > 0) {
            Thread.yield();
        }
        second.lock();
    }

    static void settle(Thread thread, Thread.State state) throws InterruptedException {
        while (thread.getState() != state) {
            Thread.sleep(5);
        }
    }

    static ExecutorService pool = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("pooled").factory());
    static volatile Thread pooled;

    public static void main(String[] args) throws Exception {
        int depth = Integer.parseInt(args[0]);
        pool.execute(() -> {
            pooled = Thread.currentThread();
            rest();
        });
        ReentrantLock up = new ReentrantLock(), down = new ReentrantLock();
        CountDownLatch both = new CountDownLatch(2);
        Thread a = Thread.ofVirtual().name("cycle-a").start(() -> cross(up, down, both));
        Thread b = Thread.ofVirtual().name("cycle-b").start(() -> cross(down, up, both));
        settle(a, Thread.State.WAITING);
        settle(b, Thread.State.WAITING);
        settle(Thread.ofVirtual().name("owner").start(Virtual::own), Thread.State.WAITING);
        settle(Thread.ofPlatform().name("contender").start(Virtual::own), Thread.State.BLOCKED);
        settle(Thread.ofVirtual().name("waiter").start(Virtual::await), Thread.State.WAITING);
        while (pooled == null) {
            Thread.sleep(5);
        }
        settle(pooled, Thread.State.WAITING);
        System.gc();
        Thread.ofVirtual().name("running").start(() -> descend(depth, true));
        while (!spinning) {
            Thread.sleep(5);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
