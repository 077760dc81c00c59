package symbols

import "testing"

func TestRustKeepsItsUnderscores(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZN3std3sys9backtrace28__rust_begin_short_backtrace17h0123456789abcdefE":  "std::sys::backtrace::__rust_begin_short_backtrace",
		"_ZN3std2io5stdio6_print17h0123456789abcdefE.llvm.12":                      "std::io::stdio::_print",
		"_ZN3app1_9_12345678917h0123456789abcdefE":                                 "_ZN3app1_9_12345678917h0123456789abcdefE",
		"_ZN3app1_9_1234567817h0123456789abcdefE":                                  "app::_::_12345678",
		"_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE": "std::rt::lang_start::{{closure}}",
		"_RNvNtCs1234_3std9backtrace28___rust_begin_short_backtrace":               "std::backtrace::__rust_begin_short_backtrace",
		"_ZN5__cxx17h0123456789abcdefEv":                                           "__cxx::h0123456789abcdef()",
	} {
		if got := Demangle(symbol); got != want {
			t.Errorf("%s is %s; want %s", symbol, got, want)
		}
	}
}
