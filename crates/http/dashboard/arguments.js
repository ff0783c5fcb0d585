// Tells a line that holds several arguments from one argument with spaces in it.

/** Text in quotes or brackets, such as the YAML of `pillar={a: b=c}`, or else one character. */
const PIECES = /"[^"]*"|'[^']*'|\{.*?\}(?=\s|$)|\[.*?\](?=\s|$)|\s+|./g;
const KEYWORD = /^[\p{L}_][\p{L}\p{N}_.-]*=(?!=)/u;

/**
 * Splits a line before each `keyword=` that follows a space outside quotes and brackets.
 * @param {string} line
 */
export function splitArguments(line) {
  const parts = [""];
  for (const { 0: piece, index } of line.matchAll(PIECES)) {
    if (/^\s/.test(piece) && KEYWORD.test(line.slice(index + piece.length))) parts.push("");
    else parts[parts.length - 1] += piece;
  }
  return parts;
}
