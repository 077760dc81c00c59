import java.util.concurrent.CountDownLatch;

/** Two threads that each initialise a class which needs the other's, and one that queues behind them. */
public class Initializers {
    static final CountDownLatch both = new CountDownLatch(2);

    static void meet() {
        both.countDown();
        while (both.getCount() > 0) {
            Thread.yield();
        }
    }

    static class A {
        static {
            meet();
            B.use();
        }

        static void use() {}
    }

    static class B {
        static {
            meet();
            A.use();
        }

        static void use() {}
    }

    public static void main(String[] args) throws Exception {
        new Thread(() -> A.use(), "init-a").start();
        new Thread(() -> B.use(), "init-b").start();
        both.await();
        new Thread(() -> A.use(), "latecomer").start();
        System.out.println("ready");
        int[] ordinary = new int[0];
        synchronized (ordinary) {
            ordinary.wait();
        }
    }
}
