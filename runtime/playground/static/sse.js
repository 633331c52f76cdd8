// Reads a stream of server-sent events. The browser's own EventSource can't POST or send a key.

/** Yields each event's JSON, as text. Descant writes an event's data on one line. */
export async function* readEvents(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  while (true) {
    const { value, done } = await reader.read();
    if (done) {
      return;
    }
    const lines = value.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) {
        yield line.slice("data: ".length);
      }
    }
  }
}
