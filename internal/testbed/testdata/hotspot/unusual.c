// The native half of Unusual.java.
#include <jni.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static pthread_t spinner;
static sem_t handled, main_in_c;
static volatile int calls;

__attribute__((noinline)) static void call_back(JNIEnv *env, jclass class) {
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "fromC", "()V"));
    calls++;
}

JNIEXPORT void JNICALL Java_Unusual_throughC(JNIEnv *env, jclass class) {
    call_back(env, class);
    calls++;
}

static void on_signal(int number) {
    sem_post(&handled);
    for (;;) pause();
}

JNIEXPORT void JNICALL Java_Unusual_prepareSignal(JNIEnv *env, jclass class) {
    sem_init(&handled, 0, 0);
    sem_init(&main_in_c, 0, 0);
    signal(SIGRTMIN + 5, on_signal);
    spinner = pthread_self();
}

JNIEXPORT void JNICALL Java_Unusual_signal(JNIEnv *env, jclass class) {
    pthread_kill(spinner, SIGRTMIN + 5);
    sem_wait(&handled);
}

JNIEXPORT void JNICALL Java_Unusual_awaitMain(JNIEnv *env, jclass class) {
    sem_wait(&main_in_c);
}

JNIEXPORT void JNICALL Java_Unusual_crash(JNIEnv *env, jclass class) {
    char line;
    sem_post(&main_in_c);
    calls += read(0, &line, 1);
    *(volatile int *)8 = calls;
}
