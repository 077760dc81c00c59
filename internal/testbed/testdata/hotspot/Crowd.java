import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

/** 10,000 virtual threads wait on one semaphore, in whatever tiers their code has reached. */
public class Crowd {
    static final Semaphore permits = new Semaphore(0);

    public static void main(String[] args) throws Exception {
        var executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < 10000; i++) {
            executor.submit(() -> {
                permits.acquire();
                return 0;
            });
        }
        while (permits.getQueueLength() < 10000) {
            Thread.sleep(10);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
