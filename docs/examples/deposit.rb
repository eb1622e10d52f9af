# frozen_string_literal: true

# Makes a deposit once: deposit.rb KEY ACCOUNT AMOUNT, with DATABASE_URL set.

require 'json'
require 'pg'

STATUS_OF_ERROR = { 'ID001' => 'in_progress', 'ID002' => 'mismatch' }.freeze

# One statement, so it is its own transaction. deposit() runs only if the claim wins.
DEPOSIT_ONCE = <<~SQL
  SELECT claimed, failed,
         CASE WHEN claimed THEN idem_finish($1, deposit($3, $4)) ELSE result END AS result
  FROM idem_claim($1, $2, scope => $3)
SQL

# @param db [PG::Connection]
# @param key [String]
# @param account [String]
# @param amount [Integer]
# @return [Hash]
def deposit(db, key, account, amount)
  request = JSON.generate(op: 'deposit', amount: amount)
  row = db.exec_params(DEPOSIT_ONCE, [key, request, account, amount]).first
  # Values arrive as text, and the string 'f' is truthy.
  { status: row['failed'] == 't' ? 'failed' : 'ok',
    replayed: row['claimed'] == 'f',
    result: JSON.parse(row['result']) }
rescue PG::Error => e
  sqlstate = e.result&.error_field(PG::PG_DIAG_SQLSTATE)
  { status: STATUS_OF_ERROR.fetch(sqlstate) { raise e } }
end

key, account, amount = ARGV
PG.connect(ENV.fetch('DATABASE_URL')) do |db|
  puts JSON.generate(deposit(db, key, account, Integer(amount, 10)))
end
