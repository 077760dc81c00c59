// Where the second version of Lib.cs forwards two types. With RING defined, one of
// them is forwarded back.
#if RING
[assembly: System.Runtime.CompilerServices.TypeForwardedTo(typeof(Acme.Ring))]
#endif

namespace Acme;

public class Traveller { public class Bag { public static int Pack(Traveller owner) => 1; } }

#if !RING
public class Ring { }
#endif
