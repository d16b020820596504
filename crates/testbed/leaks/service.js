// The same service as service.py, in Node.
const [KEEP, RATE, LEAK, ONSET, WAVE] = ["KEEP", "RATE", "LEAK", "ONSET", "WAVE"].map((it) => +process.env[it]);
const TICK_S = 0.25;
const lost = [];
const keyed = new Map();
let held = [];
let serving = [];

const age = () => process.uptime();
const isLost = () => age() > ONSET && Math.random() < LEAK;
const record = (number) => ({ id: number, body: new Array(490).fill(number + 0.5) });

const programs = {
  cache(number) {
    keyed.set(number, record(number));
    if (keyed.size > KEEP && !isLost()) keyed.delete(number - keyed.size + 1);
  },
  sessions(number) {
    if (isLost()) lost.push(record(number));
    else held.push([age() + KEEP / RATE, record(number)]);
    while (held.length && held[0][0] < age()) held.shift();
  },
  batch(number) {
    held.push(record(number));
    if (held.length >= KEEP / 3) {
      lost.push(held.filter(isLost));
      held = [];
    }
  },
  index(number) {
    held.push(record(number));
    if (held.length >= KEEP / 2) {
      lost.push(serving.filter(isLost));
      [serving, held] = [held, []];
    }
  },
  queue(number) {
    (isLost() ? lost : held).push(record(number));
    const isStalled = Math.sin((Math.PI * age() * RATE) / KEEP) > 0 && held.length < KEEP;
    for (let taken = 0; taken < 3 && !isStalled; taken++) held.shift();
  },
  buffers(number) {
    (isLost() ? lost : held).push(Buffer.alloc(3800, 1 + (number % 255)));
    if (held.length > KEEP) held.shift();
  },
  labels(number) {
    const key = isLost() ? -number : Math.floor(Math.random() * KEEP);
    const made = record(number);
    if (!keyed.has(key)) keyed.set(key, made);
  },
  listeners(number) {
    const request = record(number);
    (isLost() ? lost : held).push(() => request.id);
    if (held.length > KEEP / 10) held.shift();
  },
};

let [handled, due] = [0, 0];
setInterval(() => {
  due += RATE * TICK_S * (1 + WAVE * Math.sin(age() / 7));
  while (handled < due) programs[process.env.PROGRAM](++handled);
}, 1000 * TICK_S);
