package sun.hotspot;

/** Has the sweeper of JDK 9 to 19 run once. It needs -XX:+WhiteBoxAPI, and to be on the boot class path. */
public class WhiteBox {
    private static native void registerNatives();

    static {
        registerNatives();
    }

    public native void forceNMethodSweep();
}
