import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Usage: java Deep THREADS DEPTH. Each thread parks under DEPTH calls, and holds a monitor of its own halfway down. */
public class Deep {
    static CountDownLatch arrived;

    static void descend(int left, int lockAt) {
        if (left == lockAt) {
            synchronized (Thread.currentThread()) {
                descend(left - 1, lockAt);
            }
        } else if (left > 1) {
            descend(left - 1, lockAt);
        } else {
            for (arrived.countDown(); ; ) {
                LockSupport.park();
            }
        }
    }

    public static void main(String[] args) throws Exception {
        int threads = Integer.parseInt(args[0]), depth = Integer.parseInt(args[1]);
        arrived = new CountDownLatch(threads);
        for (int i = 0; i < threads; i++) {
            new Thread(null, () -> descend(depth, depth / 2), "deep-" + i, 8 << 20).start();
        }
        arrived.await();
        System.out.println("ready");
    }
}
