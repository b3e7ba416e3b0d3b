"""The style sheets."""

# A notebook shares its page with these rules, so all are scoped, and colours suit light and dark themes.
SHARED = """
.mcdsl { line-height: 1.5; }
.mcdsl .verdict { margin: 1em 0; padding: .7em 1em; border-left: 5px solid #009e73; background: #009e7314; }
.mcdsl .verdict.bad { border-color: #d62728; background: #d6272814; }
.mcdsl .verdict.wary { border-color: #e69f00; background: #e69f0018; }
.mcdsl .verdict > strong { font-size: 1.15em; }
.mcdsl .verdict p, .mcdsl .verdict ul { margin: .35em 0 0; overflow-wrap: anywhere; }
.mcdsl .verdict ul { padding-left: 1.2em; }
.mcdsl .verdict li + li { margin-top: .35em; }
.mcdsl .scrolling { margin: .8em 0; overflow-x: auto; }
.mcdsl .scrolling table { margin: 0; border-collapse: collapse; table-layout: auto; font-size: .88em; }
.mcdsl .scrolling th, .mcdsl .scrolling td {
  padding: .25em .6em; border-bottom: 1px solid #8883; text-align: left; vertical-align: top;
}
.mcdsl .scrolling thead th { border-bottom-color: #888; font-weight: 600; white-space: nowrap; }
.mcdsl .scrolling tbody th { max-width: 20em; font-weight: 500; overflow-wrap: break-word; }
.mcdsl .figures tbody th { min-width: 7em; overflow-wrap: anywhere; }
.mcdsl .figures td, .mcdsl .figures thead th + th {
  text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums;
}
.mcdsl .failing th, .mcdsl .failing td { background: #d627281a; }
.mcdsl .failing strong { float: right; margin-left: .4em; color: #d62728; }
.mcdsl .figures svg { width: 5.5em; max-width: none; height: 1.15em; fill: #3b8fc2; vertical-align: middle; }
.mcdsl .aside { opacity: .72; font-size: .9em; }
.mcdsl pre { padding: .8em 1em; overflow-x: auto; background: #8881; font-size: .85em; line-height: 1.45; }
"""

PAGE = """
html { color: #222; background: #fff; font-family: system-ui, sans-serif; -webkit-text-size-adjust: 100%; }
body { max-width: 60rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; }
h1 { margin: 0; font-size: 1.8em; line-height: 1.2; overflow-wrap: anywhere; }
h2 { margin: 1.8em 0 .5em; border-bottom: 1px solid #ddd; font-size: 1.25em; }
nav { display: flex; flex-wrap: wrap; gap: .2em 1.2em; margin-top: .5em; font-size: .9em; }
a, summary { color: #0065a0; text-decoration: none; cursor: pointer; overflow-wrap: anywhere; }
details { margin: .4em 0; }
pre { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }
pre.wrapped { white-space: pre-wrap; overflow-wrap: anywhere; }
pre span { display: inline-block; }
figure { margin: 1.5em 0 2em; }
figcaption { margin-bottom: .4em; font-size: .92em; }
img { max-width: 100%; height: auto; }
@media screen and (max-width: 40rem) {
  html { font-size: 14px; }
  .figures tr > :first-child { position: sticky; left: 0; background: #fff; }
  .mcdsl .figures .failing th { background: #fbe9e9; }
}
@media print {
  html { font-size: 9pt; print-color-adjust: exact; }
  body { max-width: none; padding: 0; }
  nav, details:not([open]) { display: none; }
  pre { white-space: pre-wrap; overflow-wrap: anywhere; }
  figure, tr, .verdict { break-inside: avoid; }
  h2 { break-after: avoid; }
  img { max-height: 22cm; object-fit: contain; object-position: left; }
}
"""
