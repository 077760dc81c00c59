// Makes a single-file application with the SDK's own bundler.
//
//   Bundle HOST FOLDER NAME OUT_FOLDER plain|compressed
//
// FOLDER holds NAME.dll and all that goes with it. HOST is an apphost template.
using System;
using System.IO;
using System.Linq;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

string folder = args[1], name = args[2], output = args[3];
string host = Path.Combine(output, "host");
HostWriter.CreateAppHost(args[0], host, name + ".dll");

BundleOptions options = BundleOptions.BundleSymbolFiles;
if (args[4] == "compressed") options |= BundleOptions.EnableCompression;
FileSpec[] files =
[
    new FileSpec(host, name),
    .. Directory.GetFiles(folder, "*", SearchOption.AllDirectories).Select(f => new FileSpec(f, Path.GetRelativePath(folder, f))),
];
Console.WriteLine(new Bundler(name, output, options, targetFrameworkVersion: Environment.Version).GenerateBundle(files));
File.Delete(host);
