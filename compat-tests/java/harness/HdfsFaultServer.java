package harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.datanode.DataNodeFaultInjector;

/** Carries out the commands of {@link HdfsFaults}, one at a time, in the JVM of the daemons. */
final class HdfsFaultServer {
  private final MiniDFSCluster hdfs;
  private final List<HdfsRelay> relays;
  private final List<MiniDFSCluster.DataNodeProperties> stopped = new ArrayList<>();
  private final Pauses pauses = new Pauses();

  HdfsFaultServer(MiniDFSCluster hdfs, List<HdfsRelay> relays) {
    this.hdfs = hdfs;
    this.relays = relays;
  }

  void start(Path directory) throws IOException {
    DataNodeFaultInjector.set(pauses);
    ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    Files.writeString(directory.resolve(HdfsFaults.PORT_FILE), "" + listener.getLocalPort());
    new Thread(() -> serve(listener), "faults").start();
  }

  private void serve(ServerSocket listener) {
    while (true) {
      try (Socket socket = listener.accept()) {
        var input = new BufferedReader(new InputStreamReader(socket.getInputStream(), UTF_8));
        String reply;
        try {
          reply = "ok " + perform(input.readLine().split(" "));
        } catch (Exception failure) {
          failure.printStackTrace();
          reply = failure.toString();
        }
        socket.getOutputStream().write(reply.getBytes(UTF_8));
      } catch (IOException failure) {
        failure.printStackTrace();
      }
    }
  }

  private Object perform(String[] command) throws Exception {
    String argument = command.length > 1 ? command[1] : null;
    switch (command[0]) {
      case "data-node" -> {
        return addressOf(hdfs.getDataNodes().get(Integer.parseInt(argument)));
      }
      case "receiver" -> {
        var file = hdfs.getNamesystem(active()).getFSDirectory().getINode(command[2]).asFile();
        var pipeline =
            file.getLastBlock().getUnderConstructionFeature().getExpectedStorageLocations();
        return pipeline[Integer.parseInt(argument)].getDatanodeDescriptor().getXferAddr();
      }
      case "is-paused" -> {
        return pauses.isAnyPaused();
      }
      case "is-silent" -> {
        return relays.get(active()).isSilent();
      }
      case "stop" -> stopped.add(hdfs.stopDataNode(hdfs.getDataNodes().indexOf(at(argument))));
      case "pause-after" -> pauses.afterPackets(Integer.parseInt(argument));
      case "pause-at-end" -> pauses.atEndOfBlock();
      case "resume" -> pauses.resumeAllBut(argument == null ? null : threadsOf(at(argument)));
      case "silence" -> {
        if (argument == null) {
          relays.get(active()).setSilent(true);
        } else {
          relays.get(active()).silenceAfter(argument);
        }
      }
      case "fail-over" -> {
        int old = active();
        hdfs.transitionToStandby(old);
        hdfs.transitionToActive(1 - old);
      }
      case "repair" -> repair();
      default -> throw new IllegalArgumentException(command[0]);
    }
    return "";
  }

  private void repair() throws Exception {
    pauses.resumeAllBut(null);
    relays.forEach(relay -> relay.setSilent(false));
    if (stopped.isEmpty()) {
      return;
    }
    for (MiniDFSCluster.DataNodeProperties dataNode : stopped) {
      hdfs.restartDataNode(dataNode, false);
    }
    stopped.clear();
    for (DataNode dataNode : hdfs.getDataNodes()) {
      Wait.until("a DataNode to register", dataNode::isDatanodeFullyStarted);
    }
    hdfs.triggerBlockReports();
  }

  private int active() {
    return hdfs.getNameNode(0).isActiveState() ? 0 : 1;
  }

  private DataNode at(String address) {
    var dataNodes = hdfs.getDataNodes().stream();
    return dataNodes
        .filter(dataNode -> addressOf(dataNode).equals(address))
        .findAny()
        .orElseThrow();
  }

  private static String addressOf(DataNode dataNode) {
    return "127.0.0.1:" + dataNode.getXferPort();
  }

  /**
   * A DataNode's thread group. Only the calling thread's group shows a fault injector which
   * DataNode calls it.
   */
  private static ThreadGroup threadsOf(DataNode dataNode) throws ReflectiveOperationException {
    Field group = DataNode.class.getDeclaredField("threadGroup");
    group.setAccessible(true);
    return (ThreadGroup) group.get(dataNode);
  }

  /** Holds up the DataNodes' threads that are receiving a block. */
  private static final class Pauses extends DataNodeFaultInjector {
    private long packetsUntilPause = Long.MAX_VALUE;
    private boolean pausesAtEnd;
    private ThreadGroup leftSilent;
    private int pausedThreads;

    synchronized void afterPackets(int packets) {
      packetsUntilPause = packets;
    }

    synchronized void atEndOfBlock() {
      pausesAtEnd = true;
    }

    synchronized boolean isAnyPaused() {
      return pausedThreads > 0;
    }

    synchronized void resumeAllBut(ThreadGroup silent) {
      packetsUntilPause = Long.MAX_VALUE;
      pausesAtEnd = false;
      leftSilent = silent;
      notifyAll();
    }

    @Override
    public synchronized void delayWriteToDisk() {
      packetsUntilPause--;
      while (packetsUntilPause < 0 || Thread.currentThread().getThreadGroup() == leftSilent) {
        pause();
      }
    }

    @Override
    public synchronized void delayAckLastPacket() {
      while (pausesAtEnd) {
        pause();
      }
    }

    /** A DataNode that is being stopped interrupts its threads, which then do nothing more. */
    private void pause() {
      pausedThreads++;
      try {
        wait();
      } catch (InterruptedException stopping) {
        Thread.currentThread().interrupt();
        throw new IllegalStateException("stopped while it was paused", stopping);
      } finally {
        pausedThreads--;
      }
    }
  }
}
