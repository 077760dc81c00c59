// Precompiled
//
// Parks a thread under frames of a library of the SDK that is ReadyToRun and embeds
// its PDB. It prints "frames", the runtime's own "file:line" for each of those, and "ready".
using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Threading;
using Microsoft.VisualStudio.TestPlatform.Utilities;

var queue = new JobQueue<string>(job =>
{
    Thread.CurrentThread.Name = "job";
    var frames = new StackTrace(1, true).GetFrames().Where(f => f.GetFileName() != null);
    Console.WriteLine("frames " + string.Join(' ', frames.Select(f => $"{Path.GetFileName(f.GetFileName())}:{f.GetFileLineNumber()}")));
    Console.WriteLine("ready");
    Thread.Sleep(Timeout.Infinite);
}, "queue", 10, 10, false, error => { });
queue.QueueJob("job", 0);
Thread.Sleep(Timeout.Infinite);
