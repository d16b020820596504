// The same service as service.py, on the JVM. It exports its heap under Micrometer's names.
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.net.ServerSocket;
import java.nio.ByteBuffer;
import java.util.*;

public class Service {
    record Entry(double made, byte[] body) {}

    static final double KEEP = setting("KEEP"), RATE = setting("RATE"), LEAK = setting("LEAK");
    static final double ONSET = setting("ONSET"), WAVE = setting("WAVE"), TICK_S = 0.25;
    static final long BEGAN = System.nanoTime();
    static final List<Object> lost = new ArrayList<>();
    static final ArrayDeque<Object> held = new ArrayDeque<>();
    static final Map<Integer, Entry> keyed = new LinkedHashMap<>();
    static List<Object> serving = List.of();

    static double setting(String name) { return Double.parseDouble(System.getenv(name)); }
    static double age() { return (System.nanoTime() - BEGAN) / 1e9; }
    static boolean isLost() { return age() > ONSET && Math.random() < LEAK; }
    static Entry entry() { return new Entry(age(), new byte[3950]); }
    static void hold(Object it) { (isLost() ? lost : held).add(it); }
    static void loseSome(Collection<Object> all) { for (var it : all) if (isLost()) lost.add(it); }

    static void handle(String program, int number) {
        switch (program) {
            case "cache" -> {
                keyed.put(number, entry());
                if (keyed.size() > KEEP && !isLost()) keyed.remove(keyed.keySet().iterator().next());
            }
            case "sessions" -> {
                hold(entry());
                while (held.peek() instanceof Entry it && it.made + KEEP / RATE < age()) held.poll();
            }
            case "batch" -> {
                held.add(entry());
                if (held.size() >= KEEP / 3) { loseSome(held); held.clear(); }
            }
            case "index" -> {
                held.add(entry());
                if (held.size() >= KEEP / 2) { loseSome(serving); serving = new ArrayList<>(held); held.clear(); }
            }
            case "queue" -> {
                hold(entry());
                boolean isStalled = Math.sin(Math.PI * age() * RATE / KEEP) > 0 && held.size() < KEEP;
                for (int taken = 0; taken < 3 && !isStalled; taken++) held.poll();
            }
            case "buffers" -> {
                hold(ByteBuffer.allocateDirect(3900));
                if (held.size() > KEEP) held.poll();
            }
            case "labels" -> keyed.putIfAbsent(isLost() ? -number : (int) (Math.random() * KEEP), entry());
            case "listeners" -> {
                var request = entry();
                hold((Runnable) request::made);
                if (held.size() > KEEP / 10) held.poll();
            }
            default -> throw new IllegalArgumentException(program);
        }
    }

    static String metrics() {
        var text = new StringBuilder();
        for (var pool : ManagementFactory.getMemoryPoolMXBeans()) {
            var area = pool.getType() == MemoryType.HEAP ? "heap" : "nonheap";
            var labels = "{namespace=\"shop\",pod=\"" + System.getenv("HOSTNAME") + "\",area=\"" + area
                + "\",id=\"" + pool.getName() + "\"} ";
            text.append("jvm_memory_used_bytes" + labels + pool.getUsage().getUsed() + "\n");
            text.append("jvm_memory_max_bytes" + labels + pool.getUsage().getMax() + "\n");
        }
        return text.toString();
    }

    static void export() {
        try (var server = new ServerSocket(8080)) {
            while (true) {
                try (var client = server.accept()) {
                    client.getInputStream().read(new byte[4096]);
                    var head = "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n";
                    client.getOutputStream().write((head + metrics()).getBytes());
                } catch (IOException scrapeTimedOut) {
                    continue;
                }
            }
        } catch (IOException error) {
            throw new RuntimeException(error);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        var exporter = new Thread(Service::export);
        exporter.setDaemon(true);
        exporter.start();
        var program = System.getenv("PROGRAM");
        double due = 0;
        for (int handled = 0; ; Thread.sleep((long) (1000 * TICK_S))) {
            due += RATE * TICK_S * (1 + WAVE * Math.sin(age() / 7));
            while (handled < due) handle(program, ++handled);
        }
    }
}
