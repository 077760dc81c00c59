import java.net.URL;
import java.net.URLClassLoader;

/**
 * Has the JVM free a compiled method, and put another of the same size in its place.
 * Usage: java -Xbatch -XX:TieredStopAtLevel=1 -XX:CompileCommand=compileonly,*::hot Reuse unload|invalidate|sweep|crowd
 *
 * The main thread waits for a line of input in First.hot, and then in Second.hot. In
 * between, First's class is unloaded, or only its code is thrown away. The last two modes need no collection.
 * "sweep" calls the sweeper through WhiteBox. JDK 8 sweeps only between compilations, so "crowd" compiles
 * a copy of Second for each line, and one of those gets the place.
 */
public class Reuse {
    public static class Base {
        public int work() {
            return 1;
        }
    }

    public static class Other {
        public int work() {
            return 1;
        }
    }

    static class Override extends Base {
        public int work() {
            return 2;
        }
    }

    public static class First implements Runnable {
        static int hot(Base base, String announce) {
            return pause(announce) + base.work();
        }

        public void run() {
            for (int i = 20000; i >= 0; i--) {
                hot(new Base(), i == 0 ? "ready" : null);
            }
        }
    }

    public static class Second implements Runnable {
        static int hot(Other other, String announce) {
            return pause(announce) + other.work();
        }

        public void run() {
            for (int i = 20000; i >= 0; i--) {
                hot(new Other(), i == 0 ? "replaced" : null);
            }
        }
    }

    public static int pause(String announce) {
        if (announce != null) {
            System.out.println(announce);
            try {
                // A line with "g" asks for a collection, and any other to go on.
                for (int c; (c = System.in.read()) != '\n'; System.in.read()) {
                    System.gc();
                    System.out.println("collected");
                }
            } catch (java.io.IOException e) {
                throw new AssertionError(e);
            }
        }
        return 0;
    }

    static void runApart() throws Exception {
        URL[] path = {Reuse.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(path, null)) {
            ((Runnable) loader.loadClass("Reuse$First").getConstructor().newInstance()).run();
        }
    }

    static void sweep(sun.hotspot.WhiteBox sweeper) {
        Thread.getAllStackTraces(); // a safepoint, at which the sweeper of 11 looks at stacks
        sweeper.forceNMethodSweep();
    }

    static void crowd() throws Exception {
        URL[] path = {Reuse.class.getProtectionDomain().getCodeSource().getLocation()};
        for (java.util.List<Object> kept = new java.util.ArrayList<>(); ; ) {
            Thread.getAllStackTraces(); // a safepoint, at which the sweeper of 8 looks at stacks
            Runnable second = (Runnable) new URLClassLoader(path, null).loadClass("Reuse$Second").getConstructor().newInstance();
            kept.add(second);
            second.run();
        }
    }

    public static void main(String[] args) throws Exception {
        sun.hotspot.WhiteBox sweeper = args[0].equals("sweep") ? new sun.hotspot.WhiteBox() : null;
        if (sweeper != null) {
            sweep(sweeper); // so that no adapter which it needs takes the place
        }
        if (args[0].equals("unload")) {
            runApart();
        } else {
            new First().run();
            Class.forName("Reuse$Override");
        }
        if (args[0].equals("crowd")) {
            crowd();
        }
        for (int i = 0; i < (sweeper != null ? 8 : 4); i++) {
            if (sweeper != null) {
                sweep(sweeper);
            } else {
                System.gc();
            }
        }
        new Second().run();
    }
}
