// For the JavaScript outside sdks/typescript, which has rules of its own.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["sdks/"] },
  js.configs.recommended,
  { files: ["crates/**"], languageOptions: { globals: globals.browser } },
  { files: ["cluster-tests/**"], languageOptions: { globals: globals.node } },
];
