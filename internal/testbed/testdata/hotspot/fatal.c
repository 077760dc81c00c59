// The native half of Fatal.java. It calls report_vm_error as the VM's guarantee macro does.
#include <jni.h>

JNIEXPORT void JNICALL Java_Fatal_call(JNIEnv *env, jclass class, jlong function) {
    ((void (*)(const char *, int, const char *, const char *, ...))function)("src/share/sums.cpp", 42, "guarantee(1 + 1 == 3) failed", "bad sum");
}
