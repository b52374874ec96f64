// Numbers and times for people.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => WHOLE.format(number);
export const short = (number) => (number < 1e4 ? count(number) : SHORT.format(number));
export const plural = (number, noun, format = count) => `${format(number)} ${noun}${number === 1 ? "" : "s"}`;
export const rate = (number) => `${number < 1 && number > 0 ? number.toFixed(1) : short(number)}/s`;
export const clock = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

/** A format that gives all of `numbers` the same decimals, so that they line up. */
export function formatFor(numbers, digits = 4) {
  const largest = numbers.reduce((most, number) => Math.max(most, Math.abs(number ?? 0)), 0) || 1;
  const decimals = digits - 1 - Math.floor(Math.log10(largest));
  return (number) => {
    if (number === null || number === undefined) return "–";
    const text =
      decimals > 7 || decimals < -6 ? number.toExponential(2) : number.toFixed(Math.max(decimals, 0));
    return text.replace("-", Number(text) ? "−" : "");
  };
}
