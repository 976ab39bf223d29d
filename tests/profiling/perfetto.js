// Runs the trace processor of Perfetto's web viewer, in the folder given, as its web worker would.
// Requests come on stdin and replies go to stdout, both in its RPC protocol.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

class XMLHttpRequest {
  open(method, url) {
    this.file = path.join(folder, path.basename(url));
  }
  send() {
    this.response = fs.readFileSync(this.file);
  }
}

const worker = vm.createContext({
  WorkerGlobalScope: class {},
  location: { href: "file:///engine_bundle.js" },
  console: new console.Console(process.stderr),
  crypto: require("crypto").webcrypto,
  ...{ XMLHttpRequest, TextDecoder, TextEncoder, performance, setTimeout, clearTimeout },
});
vm.runInContext("self = globalThis", worker);
vm.runInContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const port = { postMessage: (reply) => process.stdout.write(Buffer.from(reply)) };
worker.onmessage({ data: port });
setTimeout(() => {
  const Bytes = vm.runInContext("Uint8Array", worker);
  port.onmessage({ data: new Bytes(fs.readFileSync(0)) });
});
