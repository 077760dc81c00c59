import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * A small JVM with one of each thing that a walk meets, for JDK 21 and later.
 * Usage: java -Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=compileonly,Stored::*er Stored
 *
 * The thread "first" holds a monitor in compiled code, with a call inlined, and waits for a
 * ReentrantLock. The thread "second" has that, and waits for the monitor in the interpreter.
 */
public class Stored extends Thread {
    static final Object monitor = new StringBuilder();
    static final ReentrantLock lock = new ReentrantLock();
    static final Thread second = new Stored("second");
    static boolean cross;

    Stored(String name) {
        super(name);
    }

    static void outer() {
        synchronized (monitor) {
            inner();
        }
    }

    static void inner() {
        bottom();
    }

    static void bottom() {
        if (cross) {
            second.start();
            settle(second, State.BLOCKED);
            lock.lock();
        }
    }

    public void run() {
        if (this == second) {
            lock.lock();
            synchronized (monitor) {}
        }
        for (int i = 20000; i >= 0; i--) {
            cross = i == 0;
            outer();
        }
    }

    static void settle(Thread thread, State state) {
        while (thread.getState() != state) {
            Thread.yield();
        }
    }

    static class Sleeper implements Runnable {
        public void run() {
            while (true) {
                LockSupport.park();
            }
        }
    }

    public static void main(String[] args) {
        Thread first = new Stored("first");
        first.start();
        settle(second, State.BLOCKED);
        settle(first, State.WAITING);
        settle(Thread.ofVirtual().name("parked").start(new Sleeper()), State.WAITING);
        System.out.println("ready");
    }
}
