// Numbers, rounded as the command line rounds them.

const fixed = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const figure = (value) => fixed(value, value >= 100 ? 0 : value >= 1 ? 1 : 2);

export const range = (rate) => `${figure(rate.low)}–${figure(rate.high)}`;

export const gib = (mib) => fixed(mib / 1024, 1);

export const fileSize = (bytes) => `${gib(bytes / 2 ** 20)} GiB`;

export const ratio = (value) => `${fixed(value, 2)}×`;

export const tokens = (count) =>
  count && count % 1024 === 0 ? `${count / 1024}k` : fixed(count, 0);

/** As a number and its unit. */
export function duration(seconds) {
  if (seconds < 120) return [fixed(seconds, seconds < 10 ? 1 : 0), "s"];
  return seconds < 7200 ? [fixed(seconds / 60, 0), "min"] : [fixed(seconds / 3600, 1), "h"];
}
