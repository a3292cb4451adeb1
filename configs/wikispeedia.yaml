# Links between Wikipedia articles (West and Leskovec 2012; West, Pineau and Precup 2009).
# There are no users and no times: the query is the page on screen.
log:
  path: ../data/wikispeedia/links.tsv
  columns: [source, target]
  seed_item: source
  item: target
items: # One row for each article and category.
  path: ../data/wikispeedia/categories.tsv
  columns: [article, category]
  id: article
  features:
    title: {type: text, column: article}
    category: {type: multi_hot}
output: ../runs/wikispeedia
