// Spends 70%, 20% and 10% of its CPU time under three methods. It starts them,
// on a new thread, only after a line on standard input, so they are compiled
// while they are watched.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Split {
  static ulong sink;
  static int calls;

  [MethodImpl(MethodImplOptions.NoInlining)]
  static void Spin(int steps) {
    ulong x = sink | 1;
    for (int i = 0; i < steps; i++) x = (x ^ x >> 7) * 0x9e3779b97f4a7c15;
    sink = x;
  }

  // Counting the call keeps it from becoming a jump.
  [MethodImpl(MethodImplOptions.NoInlining)] static void Seventy(int unit) { Spin(7 * unit); calls++; }
  [MethodImpl(MethodImplOptions.NoInlining)] static void Twenty(int unit) { Spin(2 * unit); calls++; }
  [MethodImpl(MethodImplOptions.NoInlining)] static void Ten(int unit) { Spin(unit); calls++; }

  static void Work() {
    for (var random = new Random(1); ; ) {
      int unit = 25000 + random.Next(50000);
      Seventy(unit);
      Twenty(unit);
      Ten(unit);
    }
  }

  static void Main() {
    Console.WriteLine("ready");
    Console.ReadLine();
    new Thread(Work) { Name = "a latecomer with a long name" }.Start();
  }
}
