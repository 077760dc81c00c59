// A library that is not deployed.
namespace Acme;

public enum Colour { Red, Green }
public static class Gone { public static int Call() => 1; }
