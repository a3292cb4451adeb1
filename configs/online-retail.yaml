# Online Retail (Chen, Sain and Guo 2012; CC0): invoice lines, one gzipped file a day.
log:
  path: ../data/online-retail
  user: CustomerID # Lines without a customer are set aside.
  item: StockCode
  time: InvoiceDate
  timezone: Europe/London
  session: InvoiceNo
  where: [Quantity > 0] # Returns are negative.
items: # There is no product file, so the invoice lines describe the items too.
  path: ../data/online-retail
  id: StockCode
  where: [Quantity > 0, UnitPrice > 0]
  features:
    Description: {type: text}
exclude_seen: false # Shops order the same things again.
output: ../runs/online-retail
