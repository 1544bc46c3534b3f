#pragma once

#include <filesystem>

#include "equaliser.h"

void write_loss_csv(const std::filesystem::path& path, const std::vector<double>& losses);

/// The loss curve, and the frequency response of the whole equaliser and of each band.
void write_report(const std::filesystem::path& path, const std::string& title,
                  const std::vector<double>& losses, const Equaliser& equaliser, double final_db);
