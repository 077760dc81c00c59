package dotnet_test

import (
	"testing"

	"github.com/sonde-tools/sonde/dotnet"
)

func FuzzAssemblyName(f *testing.F) {
	f.Add("Acme.Core, Version=2.1, Culture=de, PublicKeyToken=b77a5c561934e089")
	f.Fuzz(func(t *testing.T, text string) {
		name, err := dotnet.ParseAssemblyName(text)
		if err != nil {
			return
		}
		if again, err := dotnet.ParseAssemblyName(name.String()); err != nil || again.String() != name.String() {
			t.Errorf("%q prints as %q, which reads as %q (%v)", text, name, again, err)
		}
	})
}
