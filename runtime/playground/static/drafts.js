// Keeps what a person has typed over a reload, in the tab's `sessionStorage`.

const readers = new Map();

/** Returns what was kept under `name`, or null. `read` gives what to keep, whenever the page may be about to go. */
export function keepDraft(name, read) {
  const storageName = `descant.${name}`;
  readers.set(storageName, read);
  return JSON.parse(sessionStorage.getItem(storageName));
}

/** Returns false if something was too large. A tab has room for about five million characters. */
function saveAll() {
  let isAllSaved = true;
  for (const [storageName, read] of readers) {
    try {
      sessionStorage.setItem(storageName, JSON.stringify(read()));
    } catch {
      sessionStorage.removeItem(storageName);
      isAllSaved = false;
    }
  }
  return isAllSaved;
}

// A phone may discard a tab in the background without unloading it.
document.addEventListener("visibilitychange", saveAll);
addEventListener("beforeunload", (event) => {
  if (!saveAll()) {
    event.preventDefault(); // The browser then asks before it leaves.
  }
});
