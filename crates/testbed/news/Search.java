import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * The search: a pool of threads on the JVM, which ranks articles by how often they hold a word.
 *
 * <p>It writes its own spans as OTLP, with the attributes of OpenTelemetry's SDK, so that it needs
 * nothing but a JDK.
 */
public final class Search {
  private static final int THREADS = 8;
  private static final String BATCH = """
      {"resourceSpans": [{"resource": {"attributes": [
        {"key": "service.name", "value": {"stringValue": "search"}},
        {"key": "k8s.pod.name", "value": {"stringValue": "%s"}},
        {"key": "telemetry.sdk.language", "value": {"stringValue": "java"}}]},
        "scopeSpans": [{"spans": [%s]}]}]}""";
  private static final String SPAN = """
      {"traceId": "%s", "parentSpanId": "%s", "spanId": "%016x", "name": "POST /search", "kind": 2,
        "startTimeUnixNano": "%d", "endTimeUnixNano": "%d"}""";

  private static final Random DICE = new Random();
  private static final List<String> ARTICLES = IntStream.range(0, 300).mapToObj(Search::invented).toList();
  private static final BlockingQueue<String> SPANS = new LinkedBlockingQueue<>(4096);

  private static String invented(int number) {
    var words = new Random(number).ints(400, 0, 2000).mapToObj(word -> "w" + word);
    return words.collect(Collectors.joining(" "));
  }

  private static long score(int number, String word) {
    Map<String, Long> counts = Arrays.stream(ARTICLES.get(number).split(" "))
        .collect(Collectors.groupingBy(Function.identity(), Collectors.counting()));
    return counts.getOrDefault(word, 0L);
  }

  private static void search(HttpExchange call) throws IOException {
    long start = now();
    String word = "w" + Math.floorMod(Arrays.hashCode(call.getRequestBody().readAllBytes()), 2000);
    var candidates = DICE.ints(40 + DICE.nextInt(160), 0, ARTICLES.size()).distinct().boxed();
    var scores = candidates.collect(Collectors.toMap(number -> number, number -> score(number, word)));
    var best = scores.keySet().stream().sorted(Comparator.comparing(scores::get).reversed()).limit(5);
    reply(call, best.toList().toString());
    String parent = call.getRequestHeaders().getFirst("traceparent");
    if (parent != null) {
      String[] ids = parent.split("-");
      SPANS.offer(SPAN.formatted(ids[1], ids[2], DICE.nextLong(), start, now()));
    }
  }

  private static long now() {
    return ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now());
  }

  private static void reply(HttpExchange call, String body) throws IOException {
    call.sendResponseHeaders(200, body.length());
    call.getResponseBody().write(body.getBytes());
    call.close();
  }

  private static void export(HttpClient client) {
    var spans = new ArrayList<String>();
    if (SPANS.drainTo(spans) > 0) {
      String body = BATCH.formatted(System.getenv("POD"), String.join(",", spans));
      var request = HttpRequest.newBuilder(URI.create(System.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") + "/v1/traces"))
          .header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(body));
      client.sendAsync(request.build(), HttpResponse.BodyHandlers.discarding());
    }
  }

  public static void main(String[] arguments) throws IOException {
    var client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    Executors.newSingleThreadScheduledExecutor().scheduleAtFixedRate(() -> export(client), 5, 5, TimeUnit.SECONDS);
    var server = HttpServer.create(new InetSocketAddress(8080), 512);
    server.createContext("/healthz", call -> reply(call, "ok"));
    server.createContext("/search", Search::search);
    server.setExecutor(Executors.newFixedThreadPool(THREADS));
    server.start();
  }
}
