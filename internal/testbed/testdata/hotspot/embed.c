// A custom launcher. Usage: embed LIBJVM CLASSPATH [early]. It runs Target on its own
// first thread; with "early" it only loads the library, as a JVM that is still starting.
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    if (argc > 3) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    char class_path[4096];
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", argv[2]);
    JavaVMOption options[] = {{class_path}, {"-Xint"}, {"-Xmx32m"}, {"-XX:-UsePerfData"}};
    JavaVMInitArgs init = {JNI_VERSION_1_8, sizeof options / sizeof *options, options};
    jint (*create)(JavaVM **, JNIEnv **, void *) = dlsym(library, "JNI_CreateJavaVM");
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, &env, &init) != JNI_OK) return 1;
    jclass target = (*env)->FindClass(env, "Target");
    jobjectArray args = (*env)->NewObjectArray(env, 2, (*env)->FindClass(env, "java/lang/String"), (*env)->NewStringUTF(env, "2"));
    (*env)->CallStaticVoidMethod(env, target, (*env)->GetStaticMethodID(env, target, "main", "([Ljava/lang/String;)V"), args);
    return 1;
}
