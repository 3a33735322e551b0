" Syntax of pplc's models. Of two matches at one place, the later wins.
if exists('b:current_syntax')
  finish
endif

syntax match pplOperator "=>\|[=!<>]=\|[-+*/%@^<>=~]"
syntax match pplName "\<\K\k*"
syntax match pplFunction "\<\K\k*\ze\s*("
syntax match pplDistribution "\<\u\k*\ze\s*("

" These are matches, since a `syntax keyword` would also win where the word names a column.
syntax match pplDeclaration "\<\%(let\|fn\|dist\|dim\|data\|param\|import\)\>"
syntax match pplControl "\<\%(if\|else\|for\|in\|where\|match\|return\)\>"
syntax match pplStatement "\<\%(observe\|factor\|check\|decide\|utility\)\>"
syntax match pplKeyword "\<\%(and\|or\|not\)\>"
syntax match pplBoolean "\<\%(true\|false\)\>"
syntax match pplKeyword "\<from\ze\s*\""
syntax match pplKeyword "\%()\s*\)\@20<=\<on\>"
syntax match pplKeyword "\%(\<import\s*\%(\k\+\|\"[^\"]*\"\)\s*\)\@200<=\<as\>"
syntax match pplKeyword "\%(\<decide\s\+\k\+\s\+in\s\+\S\+\s\+\)\@200<=\<given\>"
syntax match pplKeyword "\%(}\s*\)\@20<=\<by\>" nextgroup=pplSorter skipwhite
syntax match pplKeyword "\%(}\s*\%(by\s\+\k\+\s\+\)\=\)\@200<=\<order\>" nextgroup=pplSorter skipwhite
syntax match pplSorter "\k\+" contained

syntax match pplType "\%(:\s*\|\<on\s\+\)\@20<=\<\%(real\|int\|bool\|date\|key\|list\|positive\|nonnegative\|unit\|count\|interval\|integers\|above\|ordered\|simplex\|zero_sum\|correlation\|covariance\|distribution\|dimension\|function\)\>"
syntax match pplLabel "\<\K\k*\ze\s*:"
syntax match pplField "\.\s*\K\k*"
syntax match pplNumber "\%(\<\d[0-9_]*\%(\.\.\@![0-9_]*\)\=\|\.\d[0-9_]*\)\%([eE][-+]\=\d\+\)\="
syntax match pplOperator "\.\."
syntax match pplEscape /\\["\\nt]/ contained
syntax region pplString start=/"/ skip=/\\./ end=/"\|$/ contains=pplEscape
syntax match pplComment "#.*" contains=@Spell

highlight default link pplOperator Operator
highlight default link pplFunction Function
highlight default link pplDistribution Structure
highlight default link pplDeclaration Keyword
highlight default link pplControl Conditional
highlight default link pplStatement Statement
highlight default link pplKeyword Keyword
highlight default link pplBoolean Boolean
highlight default link pplType Type
highlight default link pplLabel Identifier
highlight default link pplNumber Number
highlight default link pplEscape SpecialChar
highlight default link pplString String
highlight default link pplComment Comment

let b:current_syntax = 'ppl'
