import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.connect.data.Struct;

/** Runs the Debezium engine into a sink that only counts. Arguments: COUNT key=value... */
public class Drain {
    static volatile long seen, skipped, startNs, startCpuNs;
    /** The first event's kind, which tells a snapshot that was taken again from a backlog. */
    static volatile String operation;

    static long cpuNs() {
        var os = (com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        return os.getProcessCpuTime();
    }

    static long peakRssMb() throws Exception {
        for (String line : Files.readAllLines(Path.of("/proc/self/status")))
            if (line.startsWith("VmHWM")) return Long.parseLong(line.replaceAll("\\D", "")) / 1024;
        return -1;
    }

    public static void main(String[] args) throws Exception {
        long want = Long.parseLong(args[0]);
        var props = new Properties();
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            props.setProperty(pair[0], pair[1]);
        }
        var done = new CountDownLatch(1);
        long[] end = new long[2];
        var engine = DebeziumEngine.create(Connect.class).using(props)
            .using((ok, message, error) -> {
                if (!ok) { System.err.println(message); Runtime.getRuntime().halt(1); }
            })
            .notifying((records, committer) -> {
                boolean first = startNs == 0;
                for (var record : records) {
                    if (!record.destination().contains("heartbeat") && seen++ == 0)
                        operation = ((Struct) record.value().value()).getString("op");
                    committer.markProcessed(record);
                }
                committer.markBatchFinished();
                // The clock starts after the first batch, so JVM and connector start-up are free.
                if (first && seen > 0) { skipped = seen; startNs = System.nanoTime(); startCpuNs = cpuNs(); }
                if (seen >= want && done.getCount() > 0) { end[0] = System.nanoTime(); end[1] = cpuNs(); done.countDown(); }
            }).build();
        new Thread(engine).start();
        if (!done.await(10, TimeUnit.MINUTES)) {
            System.err.println("saw " + seen + " of " + want + " events in ten minutes");
            Runtime.getRuntime().halt(1);
        }
        long timed = Math.max(1, seen - skipped);
        System.out.printf(Locale.ROOT,
            "{\"events\": %d, \"operation\": \"%s\", \"per_second\": %.0f, \"cpu_us_per_event\": %.1f, \"peak_rss_mb\": %d}%n",
            seen, operation, timed / ((end[0] - startNs) / 1e9), (end[1] - startCpuNs) / 1e3 / timed, peakRssMb());
        engine.close();
        System.exit(0);
    }
}
