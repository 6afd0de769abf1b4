import js from '@eslint/js';
import globals from 'globals';

const PAGE = 'sim-core/templates/**';

export default [
  { ignores: ['**/target/'] },
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error', 'no-shadow': 'error' } },
  { ignores: [PAGE], languageOptions: { globals: globals.node } },
  { files: [`${PAGE}/*.js`], languageOptions: { sourceType: 'script', globals: globals.browser } },
];
