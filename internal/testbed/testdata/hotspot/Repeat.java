import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Does the same work in every run, on one thread, and then holds still. */
public class Repeat {
    static final Pattern WORD = Pattern.compile("[a-z]+\\d*");
    static final Object lock = new Object();
    static double sink;

    static int scale(int n) {
        return n * 1234567;
    }

    static int inlinesScale(int n) {
        return scale(n) ^ n;
    }

    static double everything(String text, int n) {
        double total = 0.37;
        synchronized (lock) {
            try {
                total += Integer.parseInt(text) * 1.61;
            } catch (NumberFormatException e) {
                total -= text.length();
            }
        }
        return total + n;
    }

    static int library(int n) {
        List<String> words = new ArrayList<>();
        for (int i = 0; i < 8; i++) {
            words.add(String.format("%s%d", Integer.toString(n + i, 36), i));
        }
        Map<Integer, String> byLength = words.stream()
            .filter(word -> WORD.matcher(word).find())
            .map(word -> word + "-" + n)
            .collect(Collectors.groupingBy(String::length, TreeMap::new, Collectors.joining(",")));
        return byLength.toString().length();
    }

    public static void main(String[] args) throws Exception {
        for (int n = 0; n < 40000; n++) {
            sink += scale(n) + inlinesScale(n) + everything(n % 500 == 0 ? "x" : "12", n);
            if (n % 40 == 0) {
                sink += library(n);
            }
        }
        System.out.println("ready");
        System.in.read();
    }
}
