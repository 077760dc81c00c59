// Async methods that wait. Prints "ready".
using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Awaits
{
    static readonly TaskCompletionSource<string> never = new();
    static readonly SemaphoreSlim gate = new(0);
    static Task first, second;

    static async Task<T> Query<T>(Task<T> answer) => await answer.ConfigureAwait(false); // query

    static async ValueTask Load()
    {
        await Task.CompletedTask;
        await Query(never.Task); // load
    }

    static async Task Serve() => await Load(); // serve

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder))]
    static async ValueTask Pooled() => await gate.WaitAsync(); // pooled

    static async Task Enter() => await Pooled(); // enter

    static async Task Nap() => await Task.Delay(-1); // nap

    static async Task Gather() => await Task.WhenAll(Nap(), Nap()); // gather

    static async Task Finish() => await Task.Yield();

    static async Task Ring(Task go, Func<Task> other)
    {
        await go;
        await other(); // ring
    }

    static void Main()
    {
        Finish().Wait();
        var go = new TaskCompletionSource();
        (first, second) = (Ring(go.Task, () => second), Ring(go.Task, () => first));
        go.SetResult();
        Task[] all = { Serve(), Serve(), Serve(), Enter(), Gather() };

        ThreadPool.SetMinThreads(1, 1);
        ThreadPool.SetMaxThreads(1, 1);
        var taken = new ManualResetEventSlim();
        ThreadPool.QueueUserWorkItem(_ => { taken.Set(); Thread.Sleep(-1); });
        taken.Wait();
        for (int i = 0; i < 7; i++) ThreadPool.QueueUserWorkItem(_ => Thread.Sleep(-1));
        Console.WriteLine("ready");
        Thread.Sleep(-1);
        GC.KeepAlive(all);
    }
}
