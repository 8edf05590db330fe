"""Operations on Alpacon that toolsets share. No tool is declared here."""
