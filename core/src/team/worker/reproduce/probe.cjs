// Loads one module of a project, makes calls in it, and prints a report. `probe.rs` has the shapes of both ends.

const fs = require("node:fs");
const inspector = require("node:inspector");
const Module = require("node:module");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const util = require("node:util");
const vm = require("node:vm");

/** @typedef {{ code: string, expects: { value?: string, error?: string } | null }} Call */
/** @typedef {(code: string) => unknown} Evaluate */

const MILLISECONDS_A_CALL = 3000;
const LONGEST_VALUE = 200;
const MOST_FRAMES = 40;
const MOST_METHODS = 200;
const ROOT = process.cwd() + path.sep;

// Added to the end of the module, so that a call can use the names that it does not export.
const EXPOSE = "\n;globalThis.evaluateInModule = (code) => eval(code);\n";

/** @param {string} text */
const tidy = (text) => text.replaceAll(ROOT, "").slice(0, LONGEST_VALUE);

/** @param {unknown} value */
const describe = (value) => util.inspect(value, { depth: 4, breakLength: Infinity });

/** @param {any} error */
const explain = (error) => tidy(error?.name ? `${error.name}: ${error.message}` : describe(error));

/**
 * Turns the name of a package or a file into camel case.
 * @param {string} name
 */
const identifier = (name) => name.replace(/^@.*\//, "").replace(/\W+(\w)/g, (_, first) => first.toUpperCase());

/**
 * Loads the module, of either kind. Its exports, and the module itself by its package's name, are in scope too.
 * @param {string} file
 * @returns {Promise<{ evaluate: Evaluate, main: string | undefined, methods: string[] }>}
 */
async function load(file) {
  const url = pathToFileURL(file).href;
  /** @type {any} */
  const [prototype, globals] = [Module.prototype, globalThis];
  const compile = prototype._compile;
  prototype._compile = function (
    /** @type {string} */ source,
    /** @type {string} */ name,
    /** @type {any[]} */ ...rest
  ) {
    return compile.call(this, name === file ? source + EXPOSE : source, name, ...rest);
  };
  const hook = `export async function load(url, context, next) {
    const found = await next(url, context);
    const isOurs = url === ${JSON.stringify(url)} && found.format === "module";
    return isOurs ? { ...found, source: found.source + ${JSON.stringify(EXPOSE)} } : found;
  }`;
  Module.register?.(`data:text/javascript,${encodeURIComponent(hook)}`);
  const namespace = await import(url);
  const main = namespace.default ?? namespace;
  const manifest = fs.existsSync("package.json") ? JSON.parse(fs.readFileSync("package.json", "utf8")) : {};
  const names = { ...main, ...namespace };
  const aliases = [typeof main === "function" ? main.name : "", manifest.name ?? "", path.parse(file).name]
    .map(identifier)
    .filter(Boolean);
  for (const alias of aliases) names[alias] ??= main;
  for (const [name, value] of Object.entries(names)) {
    if (!(name in globalThis) || Module.builtinModules.includes(name)) {
      Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    }
  }
  const members = Object.values(names).flatMap((value) => Object.getOwnPropertyNames(value?.prototype ?? {}));
  return {
    evaluate: globals.evaluateInModule ?? vm.runInThisContext,
    main: typeof main === "function" ? aliases.find((alias) => alias !== "default") : undefined,
    methods: [...new Set(members)].filter((name) => !Object.hasOwn(names, name)).slice(0, MOST_METHODS),
  };
}

/**
 * Lists the first line of each of the project's functions that has run since the last time.
 * @param {inspector.Session} session
 */
function functionsRun(session) {
  /** @type {{ path: string, line: number }[]} */
  const frames = [];
  session.post("Profiler.takePreciseCoverage", (_error, coverage) => {
    for (const script of coverage.result) {
      const file = script.url.startsWith("file:") ? fileURLToPath(script.url) : script.url;
      if (!file.startsWith(ROOT) || file.includes("node_modules") || !fs.existsSync(file)) continue;
      const source = fs.readFileSync(file, "utf8");
      for (const { ranges } of script.functions) {
        const [whole] = ranges;
        if (whole?.count && whole.startOffset < source.length) {
          frames.push({ path: file.slice(ROOT.length), line: source.slice(0, whole.startOffset).split("\n").length });
        }
      }
    }
  });
  return frames.slice(-MOST_FRAMES);
}

/**
 * Says whether the project has a throw statement where the error began.
 * @param {any} error
 */
function isDeliberate(error) {
  const place = /^\s+at (?:.*\()?(?:file:\/\/)?(\/.*):(\d+):\d+\)?$/m.exec(String(error?.stack));
  const file = decodeURI(place?.[1] ?? "");
  if (!file.startsWith(ROOT) || !fs.existsSync(file)) return !error?.stack;
  return /\bthrow\b/.test(fs.readFileSync(file, "utf8").split("\n")[Number(place?.[2]) - 1] ?? "");
}

/** @param {Call} call @param {Evaluate} evaluate @param {inspector.Session} session */
async function run({ code, expects }, evaluate, session) {
  const result = { invalid: true, holds: false };
  /** @param {string} source */
  const inTime = (source) =>
    vm.runInNewContext("work()", { work: () => evaluate(`(${source}\n)`) }, { timeout: MILLISECONDS_A_CALL });
  try {
    new vm.Script(`(${code}\n)`);
    const expected = expects?.value === undefined ? undefined : inTime(expects.value);
    result.invalid = false;
    functionsRun(session);
    const late = new Promise((_, fail) => setTimeout(fail, MILLISECONDS_A_CALL, new Error("no result in time")));
    late.catch(() => {});
    const value = await Promise.race([inTime(code), late]);
    const holds = expects?.value !== undefined && (util.isDeepStrictEqual(value, expected) || isLike(value, expected));
    return { ...result, holds, value: tidy(describe(value)), ran: functionsRun(session) };
  } catch (/** @type {any} */ error) {
    const holds =
      !result.invalid && (expects?.error === "Error" ? isDeliberate(error) : error?.name === expects?.error);
    // The sandbox forbids writing and sockets, which says nothing of the code.
    const invalid = result.invalid || Boolean(error?.syscall);
    return { invalid, holds, error: explain(error), deliberate: isDeliberate(error), ran: functionsRun(session) };
  }
}

/**
 * Compares an object with a literal, which cannot say what its prototype is.
 * @param {any} value
 * @param {any} literal
 */
function isLike(value, literal) {
  return literal?.constructor === Object && typeof value === "object" && util.isDeepStrictEqual({ ...value }, literal);
}

/** @param {string} file @param {Call[]} calls */
async function examine(file, calls) {
  const session = new inspector.Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true });
  let loaded;
  try {
    loaded = await load(file);
  } catch (error) {
    return { error: explain(error) };
  }
  const results = [];
  for (const call of calls) results.push(await run(call, loaded.evaluate, session));
  return { loaded: true, main: loaded.main, methods: loaded.methods, calls: results };
}

const request = JSON.parse(fs.readFileSync(0, "utf8"));
const exit = process.exit;
examine(path.join(ROOT, request.path), request.calls).then((report) => {
  fs.writeSync(1, `\n${request.marker}${JSON.stringify(report)}\n`);
  // Timers that the project has started must not keep the run going.
  exit(0);
});
