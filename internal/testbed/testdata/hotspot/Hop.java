/**
 * Virtual threads that keep changing places on their carriers, for JDK 21 and later.
 * The thread "left" only ever runs the methods left0 to left5, each called by the one
 * before, and "right" those of its own name. They keep no counters, so that their
 * stacks in the heap are often the same from one moment to another.
 */
public class Hop {
    static volatile long spins;

    static void work() {
        for (int i = 0; i < 300; i++) {
            spins++;
        }
    }

    static void left0() { while (true) { left1(); } }
    static void left1() { left2(); work(); }
    static void left2() { left3(); work(); }
    static void left3() { left4(); work(); }
    static void left4() { left5(); work(); }
    static void left5() { Thread.yield(); work(); }

    static void right0() { while (true) { right1(); } }
    static void right1() { right2(); work(); }
    static void right2() { right3(); work(); }
    static void right3() { right4(); work(); }
    static void right4() { right5(); work(); }
    static void right5() { Thread.yield(); work(); }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 2; i++) {
            Thread.ofVirtual().name("left").start(Hop::left0);
            Thread.ofVirtual().name("right").start(Hop::right0);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
