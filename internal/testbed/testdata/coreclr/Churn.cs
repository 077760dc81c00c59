// Churn
//
// Prints "ready", and then for ever starts threads, compiles and frees dynamic
// methods, throws and collects. CallsEven calls only Even, and CallsOdd only Odd, so a
// frame that is given a freed method's name shows. Lasting is never freed.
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
        Func<int, int> lasting = Compile("Lasting", nameof(Round), 1);
        lasting(0);
        Console.WriteLine("ready");
        for (int i = 0; ; i++)
        {
            int round = i;
            var thread = new Thread(() => lasting(round)) { Name = $"round-{i}-with-a-long-name" };
            thread.Start();
            thread.Join();
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    // Returns n => callee(n) + addend.
    static Func<int, int> Compile(string name, string callee, int addend)
    {
        var method = new DynamicMethod(name, typeof(int), [typeof(int)]);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Call, typeof(Churn).GetMethod(callee));
        il.Emit(OpCodes.Ldc_I4, addend);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int, int>>();
    }

    [MethodImpl(NoInlining)]
    public static int Round(int round)
    {
        // Parity changes slowly, so that freed code is soon reused by the other kind.
        string callee = round / 3 % 2 == 0 ? nameof(Even) : nameof(Odd);
        return Compile("Calls" + callee, callee, 1000 + round)(round) + 1;
    }

    [MethodImpl(NoInlining)]
    public static int Even(int _) => Work() + 1;

    [MethodImpl(NoInlining)]
    public static int Odd(int _) => Work() + 2;

    [MethodImpl(NoInlining)]
    static int Work()
    {
        for (int i = 0; i < 20_000; i++) sink = new int[i % 16];
        try { throw new InvalidOperationException(); }
        catch (InvalidOperationException) { return 1; }
    }
}
