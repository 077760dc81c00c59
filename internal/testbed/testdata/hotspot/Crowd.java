import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

/** Virtual threads, 10,000 or as many as the argument says, wait on one semaphore, in whatever tiers their code has reached. */
public class Crowd {
    static final Semaphore permits = new Semaphore(0);

    public static void main(String[] args) throws Exception {
        int count = args.length > 0 ? Integer.parseInt(args[0]) : 10000;
        var executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < count; i++) {
            executor.submit(() -> {
                permits.acquire();
                return 0;
            });
        }
        while (permits.getQueueLength() < count) {
            Thread.sleep(10);
        }
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
