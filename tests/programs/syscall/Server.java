// A stdio server with one tool, which answers from a pool of threads.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;

public class Server {
    static String field(String line, String name) {
        var found = Pattern.compile("\"" + name + "\":(\"(?:\\\\.|[^\"\\\\])*\"|-?\\d+)").matcher(line);
        return found.find() ? found.group(1) : "";
    }

    static String answer(String line) {
        String reply = switch (field(line, "method").replace("\"", "")) {
            case "initialize" -> "'result':{'protocolVersion':'2025-11-25','capabilities':{'tools':{}},"
                + "'serverInfo':{'name':'java','version':'1'}}";
            case "ping" -> "'result':{}";
            case "tools/list" -> "'result':{'tools':[{'name':'greet','inputSchema':{'type':'object'},"
                + "'annotations':{'readOnlyHint':true}}]}";
            case "tools/call" -> line.contains("\"name\":\"greet\"")
                ? "'result':{'content':[{'type':'text','text':'hello'}]}"
                : "'error':{'code':-32602,'message':'no such tool'}";
            default -> "'error':{'code':-32601,'message':'no such method'}";
        };
        return ("{'jsonrpc':'2.0'," + reply).replace('\'', '"') + ",\"id\":" + field(line, "id") + "}";
    }

    public static void main(String[] arguments) {
        var pool = Executors.newFixedThreadPool(2);
        new BufferedReader(new InputStreamReader(System.in)).lines()
            .filter(line -> !field(line, "id").isEmpty())
            .forEach(line -> pool.execute(() -> System.out.println(answer(line))));
        pool.shutdown();
    }
}
