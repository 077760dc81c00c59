/**
 * Spends 70%, 20% and 10% of its CPU time under three methods. It starts them,
 * on a new thread, only after a line on standard input, so they are compiled
 * while they are watched.
 */
public class Split {
  static volatile long sink;

  static long mix(long x) {
    return (x ^ x >>> 7) * 0x9e3779b97f4a7c15L;
  }

  static void spin(int steps) {
    long x = sink | 1;
    for (int i = 0; i < steps; i++) x = mix(x);
    sink = x;
  }

  static void seventy(int unit) { spin(7 * unit); }
  static void twenty(int unit) { spin(2 * unit); }
  static void ten(int unit) { spin(unit); }

  static void work() {
    for (java.util.Random random = new java.util.Random(1); ; ) {
      int unit = 25000 + random.nextInt(50000);
      seventy(unit);
      twenty(unit);
      ten(unit);
    }
  }

  public static void main(String[] args) throws Exception {
    System.out.println("ready");
    System.in.read();
    new Thread(Split::work, "a latecomer with a long name").start();
  }
}
