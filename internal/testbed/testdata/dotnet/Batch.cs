// Compiles and runs many small programs in one process, since the compiler takes
// seconds to start. Each line of the input is a command, with tabs between words:
//
//   compile OUT SOURCE [REFERENCE...]   an executable if the source has a Main
//   run ASSEMBLY                        writes what it prints to ASSEMBLY.out
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.Loader;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;

static class Batch {
    static int Main(string[] framework) {
        List<MetadataReference> references = framework.Select(Reference).ToList();
        while (Console.ReadLine() is string line) {
            string[] words = line.Split('\t');
            if (words[0] == "run") {
                Run(words[1]);
            } else if (!Compile(words[1], words[2], references.Concat(words.Skip(3).Select(Reference)))) {
                return 1;
            }
        }
        return 0;
    }

    static MetadataReference Reference(string path) => MetadataReference.CreateFromFile(path);

    static bool Compile(string output, string source, IEnumerable<MetadataReference> references) {
        string text = File.ReadAllText(source);
        OutputKind kind = text.Contains(" Main(") ? OutputKind.ConsoleApplication : OutputKind.DynamicallyLinkedLibrary;
        CSharpCompilationOptions options = new(kind, optimizationLevel: OptimizationLevel.Release, allowUnsafe: true, deterministic: true, concurrentBuild: false);
        SyntaxTree tree = CSharpSyntaxTree.ParseText(text, path: source);
        using FileStream file = File.Create(output);
        var result = CSharpCompilation.Create(Path.GetFileNameWithoutExtension(output), [tree], references, options).Emit(file);
        foreach (Diagnostic error in result.Diagnostics.Where(d => d.Severity == DiagnosticSeverity.Error).Take(10)) {
            Console.Error.WriteLine($"{error}\n    {tree.GetText().Lines[error.Location.GetLineSpan().StartLinePosition.Line]}");
        }
        return result.Success;
    }

    static void Run(string path) {
        AssemblyLoadContext context = new(path);
        context.Resolving += (_, name) => context.LoadFromAssemblyPath(Path.Combine(Path.GetDirectoryName(path), name.Name + ".dll"));
        using StreamWriter output = new(path + ".out") { AutoFlush = true };
        Console.SetOut(output);
        try {
            context.LoadFromAssemblyPath(path).EntryPoint.Invoke(null, null);
        } catch (TargetInvocationException e) {
            output.WriteLine(e.InnerException.GetType().Name);
        }
    }
}
