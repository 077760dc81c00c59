// Churn
//
// Prints "ready", and then for ever starts threads, compiles and frees dynamic
// methods, throws and collects. CallsEven calls only Even, and CallsOdd only Odd, so a
// frame that is given a freed method's name shows.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Workload;

public static class Churn
{
    static volatile object sink;

    static void Main()
    {
        Console.WriteLine("ready");
        for (int i = 0; ; i++)
        {
            int round = i;
            var thread = new Thread(() => Round(round)) { Name = $"round-{i}-with-a-long-name" };
            thread.Start();
            thread.Join();
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    static void Round(int round)
    {
        // Parity changes slowly, so that freed code is soon reused by the other kind.
        string callee = round / 3 % 2 == 0 ? nameof(Even) : nameof(Odd);
        var method = new DynamicMethod("Calls" + callee, typeof(int), null);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Call, typeof(Churn).GetMethod(callee));
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<int>>()();
    }

    [MethodImpl(NoInlining)]
    public static int Even() => Work() + 1;

    [MethodImpl(NoInlining)]
    public static int Odd() => Work() + 2;

    [MethodImpl(NoInlining)]
    static int Work()
    {
        for (int i = 0; i < 20_000; i++) sink = new int[i % 16];
        try { throw new InvalidOperationException(); }
        catch (InvalidOperationException) { return 1; }
    }
}
