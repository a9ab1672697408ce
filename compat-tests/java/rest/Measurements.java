package rest;

import harness.Cluster;
import harness.Machine;
import harness.Range;
import java.nio.file.Path;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.JsonNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.JsonNodeFactory;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * The ranges in which the measured numbers of one case's REST replies must lie.
 *
 * <p>{@link #check} replaces each such number by its {@link Range#describe description}, such as
 * {@code #MB-seconds}. The ranges come from the clock, from the machine, and from what the case has
 * declared through the {@code expect} methods. Every other number is compared exactly. That
 * includes all that a simulated node reports, and the resource-seconds of an application that held
 * nothing.
 */
public final class Measurements {
  /** How long containers must be held for the range of their resource-seconds to exclude zero. */
  static final long MINIMUM_HOLD_MS = 6000;

  /** Apache YARN adds up an application's resource-seconds at most this often. */
  private static final long USAGE_CACHE_MS = 3000;

  /** How far a daemon's idea of the time may be from this process's. */
  private static final long CLOCK_SLACK_MS = 500;

  /** The fewest cores that a busy loop gets on a crowded machine. */
  private static final double BUSY_LOOP_MIN_CORES = 0.01;

  /** Samples of processor time are coarse, so a reading may exceed the truth by this factor. */
  private static final double CPU_SAMPLE_ERROR = 2;

  private static final JsonNodeFactory NODES = JsonNodeFactory.instance;
  private static final DateTimeFormatter EXPIRY_TIME =
      DateTimeFormatter.ofPattern("yyyy-MM-dd'T'HH:mm:ss.SSSZ");
  private static final DateTimeFormatter FILE_TIME =
      DateTimeFormatter.ofPattern("EEE MMM dd HH:mm:ss Z yyyy", Locale.US);

  /**
   * Containers of the total {@code size}, held from no earlier than {@code requestedAt}. They have
   * all been held since {@code grantedAt}, which is null if they have ended.
   */
  private record Holding(Resource size, long requestedAt, Long grantedAt) {}

  private final Cluster cluster;
  private final Map<String, Holding> holdingsByApplication = new HashMap<>();
  private Range expiry;

  /** The containers of the real node, which include one busy loop. Null if it has none. */
  private Resource onRealNode;

  Measurements(Cluster cluster) {
    this.cluster = cluster;
  }

  /** Declares that an application holds {@code size}, which it asked for at {@code requestedAt}. */
  public void expectHeld(ApplicationId application, Resource size, long requestedAt) {
    long now = System.currentTimeMillis();
    holdingsByApplication.put(application.toString(), new Holding(size, requestedAt, now));
  }

  /** Declares that an application has held at most {@code size} at a time, and holds no more. */
  void expectReleased(ApplicationId application, Resource size, long requestedAt) {
    holdingsByApplication.put(application.toString(), new Holding(size, requestedAt, null));
  }

  /** Declares when the applications that have a lifetime expire. */
  void expectExpiry(long earliest, long latest) {
    expiry = new Range(earliest, latest, "expiry");
  }

  /**
   * Declares that the real node runs shell scripts of {@code size}, of which one is a busy loop.
   */
  void expectBusyNode(Resource size) {
    onRealNode = size;
  }

  /**
   * Returns a copy of a reply, in JSON or as {@link Fields#xml} converts it, with a description in
   * place of each measured number. The request was sent no earlier than {@code requestedAt}.
   */
  JsonNode check(JsonNode reply, long requestedAt) {
    return new Check(requestedAt).copy("", reply);
  }

  /** One walk through a reply. A field's range may depend on the objects that enclose it. */
  private final class Check {
    private final long requestedAt;
    private final long now = System.currentTimeMillis();
    private final Deque<JsonNode> enclosing = new ArrayDeque<>();
    private final Deque<String> enclosingNames = new ArrayDeque<>();

    Check(long requestedAt) {
      this.requestedAt = requestedAt;
    }

    JsonNode copy(String name, JsonNode node) {
      if (node.isArray()) {
        ArrayNode items = NODES.arrayNode();
        node.forEach(item -> items.add(copy(name, item)));
        return items;
      } else if (node.isObject()) {
        ObjectNode object = NODES.objectNode();
        enclosing.push(node);
        enclosingNames.push(name);
        for (var field : node.properties()) {
          object.set(field.getKey(), copy(field.getKey(), field.getValue()));
        }
        enclosing.pop();
        enclosingNames.pop();
        return object;
      }
      Range range = rangeOf(name, node.asText());
      if (range == null) {
        return node;
      }
      String description = range.describe(valueOf(name, node.asText()));
      return NODES.textNode(node.isNumber() ? description : description + "-as-text");
    }

    private double valueOf(String name, String text) {
      return switch (name) {
        case "expiryTime" -> OffsetDateTime.parse(text, EXPIRY_TIME).toInstant().toEpochMilli();
        case "lastModifiedTime" -> OffsetDateTime.parse(text, FILE_TIME).toInstant().toEpochMilli();
        default -> Double.parseDouble(text);
      };
    }

    /** Returns null for a value that is compared exactly. */
    private Range rangeOf(String name, String text) {
      if (text.matches("\\d{13}") || name.equals("lastModifiedTime")) {
        return cluster.timesSinceStart();
      }
      return switch (name) {
        case "elapsedTime" -> elapsedTime();
        case "expiryTime" -> text.equals("UNLIMITED") ? null : expiry;
        case "remainingTimeInSeconds" -> text.equals("-1") ? null : remainingTime();
        case "memorySeconds" -> resourceSeconds("memory-mb");
        case "vcoreSeconds" -> resourceSeconds("vcores");
        case "value" ->
            enclosingNames.contains("resourceSecondsMap") ? resourceSeconds(nearest("key")) : null;
        // Apache YARN always says 0 here, which is recorded as it is.
        case "utilizedMB" -> text.equals("0") || onRealNode == null ? null : utilization(name);
        case "fileSize" -> fileSize();
        case "containerAssignedPerSecond" -> new Range(0, 20, "containers");
        case "rmEventQueueSize", "schedulerEventQueueSize" -> new Range(0, 100, "events");
        case "rmSchedulerBusyPercent" -> new Range(-1, 100, "percent");
        default -> onRealNode == null ? null : utilization(name);
      };
    }

    /** The start is zero in the report of an application that the caller may not view. */
    private Range elapsedTime() {
      long started = Long.parseLong(nearest("startedTime"));
      long finished = Long.parseLong(nearest("finishedTime"));
      if (started == 0) {
        return null;
      }
      return finished > 0
          ? new Range(finished - started, finished - started, "ms")
          : new Range(requestedAt - started - CLOCK_SLACK_MS, now - started + CLOCK_SLACK_MS, "ms");
    }

    private Range remainingTime() {
      double expiresAt = valueOf("expiryTime", nearest("expiryTime"));
      return new Range(
          (expiresAt - now) / 1000 - 2, (expiresAt - requestedAt) / 1000 + 2, "seconds");
    }

    private Range resourceSeconds(String resource) {
      Holding holding = holdingsByApplication.get(nearest("id"));
      if (holding == null) {
        return null;
      }
      long amount = holding.size.getResourceValue(resource);
      // Twice the time leaves room for the short-lived containers that a case runs in between.
      double longest = 2 * (now - holding.requestedAt) / 1000.0;
      // Each container's share is rounded down, which can cost a second of its size.
      double shortest =
          holding.grantedAt == null
              ? 0
              : (requestedAt - holding.grantedAt - USAGE_CACHE_MS) / 1000.0 - 1;
      String unit = resource.equals("vcores") ? "vcore-seconds" : "MB-seconds";
      return new Range(amount * Math.max(0, shortest), amount * longest, unit);
    }

    private Range fileSize() {
      String container = nearest("containerId");
      ContainerId id = ContainerId.fromString(container);
      String application = id.getApplicationAttemptId().getApplicationId().toString();
      Path file = Path.of("node1", "logs", application, container, nearest("fileName"));
      long size = cluster.root.resolve(file).toFile().length();
      return new Range(size, size, "bytes");
    }

    /**
     * The utilization of the real node, and the cluster's totals, which include it.
     *
     * <p>Apache YARN's totals count whole machines, scaled to what their nodes offer, and a node's
     * percentages refer to its hardware. Spinnery's totals count containers, and its percentages
     * refer to what the node offers. These ranges allow both. The simulated nodes, whose numbers
     * are exact, record the differences.
     */
    private Range utilization(String name) {
      if (nearest("nodeHostName").startsWith("127.0.1.")) {
        return null;
      }
      double offeredMb = cluster.configuration.getInt(YarnConfiguration.NM_PMEM_MB, 0);
      double offeredVcores = cluster.configuration.getInt(YarnConfiguration.NM_VCORES, 0);
      double processors = Machine.processors();
      double usableProcessors = Runtime.getRuntime().availableProcessors();
      Range usedMb = Machine.usedMemoryMb();
      Range usedCores = new Range(BUSY_LOOP_MIN_CORES, CPU_SAMPLE_ERROR * processors, "cores");
      Range loopVcores =
          new Range(
              BUSY_LOOP_MIN_CORES * offeredVcores / processors,
              CPU_SAMPLE_ERROR * offeredVcores / usableProcessors,
              "vcores");
      // The cluster's totals add one simulated node to the real one.
      double simulatedMb = RestSuite.CONTAINERS_USE.getPhysicalMemory();
      Range containersMb =
          new Range(simulatedMb + 1, simulatedMb + onRealNode.getMemorySize(), "MB");
      double mostVcores = CPU_SAMPLE_ERROR * offeredVcores + RestSuite.NODE_USE.getCPU();
      return switch (name) {
        case "nodePhysicalMemoryMB" -> usedMb;
        case "nodeVirtualMemoryMB" -> Machine.usedVirtualMemoryMb();
        case "nodeCPUUsage" -> usedCores;
        case "aggregatedContainersPhysicalMemoryMB" ->
            new Range(1, onRealNode.getMemorySize(), "MB");
        // A shell may map a locale archive that is larger than its container.
        case "aggregatedContainersVirtualMemoryMB" ->
            new Range(1, 8 * onRealNode.getMemorySize(), "MB");
        case "containersCPUUsage" -> loopVcores;
        case "memUtilization" -> percentOfEither(usedMb, offeredMb, Machine.memoryMb());
        case "cpuUtilization" -> percentOfEither(usedCores, offeredVcores, processors);
        case "utilizedMB" -> containersMb;
        case "utilizedVirtualCores" -> new Range(1, mostVcores, "vcores");
        case "utilizedMBPercent" ->
            new Range(
                1,
                100 * (offeredMb + RestSuite.NODE_USE.getPhysicalMemory()) / offeredMb,
                "percent");
        case "utilizedVirtualCoresPercent" ->
            new Range(1, 100 * mostVcores / offeredVcores, "percent");
        default -> null;
      };
    }

    /** The text of a field of the innermost enclosing object that has it, or else empty text. */
    private String nearest(String name) {
      for (JsonNode object : enclosing) {
        if (object.has(name)) {
          JsonNode value = object.get(name);
          return (value.isArray() ? value.get(0) : value).asText();
        }
      }
      return "";
    }
  }

  /** {@code part} as a percentage of any whole between the two given. */
  private static Range percentOfEither(Range part, double oneWhole, double otherWhole) {
    return new Range(
        100 * part.low() / Math.max(oneWhole, otherWhole),
        100 * part.high() / Math.min(oneWhole, otherWhole),
        "percent");
  }
}
